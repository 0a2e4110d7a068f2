"""Fault detection and correction: Student-t regression with stepwise Bayesian selection, and a greedy wiring search.

A *sample* is one recorded value, in acquisition order; a *reading* is the value of one pattern, in the patterns' order.
A *disturbance* (flicker, drift, a spike) changes the samples, and is removed. A *wiring fault* (a lag, another pattern
order) assigns samples to the wrong patterns, and is only reported. Costs are negative log probabilities, in nats.

`detection.check_readings` is the entry point. Its steps, and their modules:

1. `sample_index_map` maps samples to readings under one wiring hypothesis.
2. `likelihood` is the null model. It transforms the samples to blocks of residuals (the image prior's modes, and
   parity residuals where the patterns are redundant), each with a fitted Student-t distribution (`student_t`).
3. `regression` fits disturbance terms (`terms`) to those residuals by Gauss-Newton and iteratively reweighted least
   squares, and approximates the model evidence by Laplace's method.
4. `stepwise_selection` adds the terms that pass a `score_test` and raise the evidence, and removes those that fail a
   Wald test. Each fault model in `models` (see `base`) proposes its own terms and wiring hypotheses. The parametric
   terms compete with correlated noise (`models.fluctuation`).
5. `term_refinement` refits the terms under the sparse gradient prior in `image_prior`, and `term_validation` rejects
   those that fail `cross_validation`.
6. `hypothesis_search` repeats steps 1 to 5 for other wirings, changing one keyword at a time while the cost falls and
   cross-validation agrees. `scoring` has the approximate cost that screens them.
7. `multi_row` extends the fit to the other frames or channels, and `report_builder` makes the `report`.

`online_correction` schedules steps 1 to 5 for a stream. `saturated_bands` and `mask_mismatch` are separate tests
that compare channels and frames. `corrections` holds the user's keywords.
"""
