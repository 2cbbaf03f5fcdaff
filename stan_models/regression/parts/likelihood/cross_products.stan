// Fast path for the Gaussian with the identity link, whose cost does not depend on the number of
// observations. X is the R factor of the QR decomposition of [predictors, offset - y], each row
// times the root of its weight, so X * beta has the norm of the residuals. X is in units of the
// first mode's sigma, and so is sigma_ratio.
real compute_cross_products_log_likelihood(data matrix X, data real observation_count, vector beta,
                                           real sigma_ratio) {
  if (observation_count == 0) return 0;
  return -0.5 * compute_squared_norm(X, beta) / square(sigma_ratio)
         - observation_count * log(sigma_ratio);
}
