"""Many latent values under a few hyperparameters: nested Laplace, made exact by sampling."""
