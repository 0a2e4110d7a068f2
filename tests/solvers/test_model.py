from threadpoolctl import ThreadpoolController, threadpool_limits

from singlepixel.solvers.model import use_single_blas_thread


def get_blas_thread_counts():
    return {library.num_threads for library in ThreadpoolController().select(user_api="blas").lib_controllers}


def test_use_single_blas_thread_overlapping_contexts():
    first, second = use_single_blas_thread(), use_single_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        assert get_blas_thread_counts() == {1}
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}
