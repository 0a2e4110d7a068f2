"""File input and output: readings, run files, recordings, images, videos, masks and DMD frames."""
