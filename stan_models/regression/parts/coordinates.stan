// The map from beta_raw to beta, given aux and the group covariances. At the mode, each element of
// beta is about standard normal: the prior supplies the share s of its precision and has the
// gradient g, and the likelihood supplies 1 - s and has the gradient -g. If another aux or
// covariance multiplies the likelihood's variance by r, the element becomes normal with
//   variance = 1 / (s + (1 - s) / r),   mean = g / (1 - s) * (variance - 1).
// beta_raw is beta standardized by these, which removes the funnel between beta and the scales.
//
// r is linear in 1, aux^aux_power and the covariances. With has_strong_priors, variance_shares has
// the coefficients of r / (1 - s). Otherwise it has those of s + (1 - s) r, which is the variance
// to first order and costs less, and the mean is taken as 0.

// log_aux_ratio is log(aux / its value at the mode).
vector compute_beta_variances(real log_aux_ratio, vector covariances, data real aux_power,
                              data matrix variance_shares, data vector prior_share,
                              data int has_strong_priors, data int uses_cross_products) {
  int K = rows(variance_shares);
  vector[K] variances;
  if (K == 0) return variances;
  vector[2 + size(covariances)] components;
  components[1] = 1;
  components[2] = exp(aux_power * log_aux_ratio);
  for (i in 1:size(covariances)) {
    // With cross products, the covariances are in units of sigma^2.
    components[2 + i] = uses_cross_products ? components[2] * covariances[i] : covariances[i];
  }
  variances = multiply_matrix(variance_shares, components);
  if (has_strong_priors) {
    for (k in 1:K) variances[k] = inv(prior_share[k] + inv(variances[k]));
  }
  return variances;
}

// Returns beta in the first mode's coordinates, which the data use, followed by a 1.
vector transform_beta(data int m, vector beta_raw, vector variances, data vector mean_slope,
                      data array[] matrix to_first_mode, data int has_strong_priors) {
  int K = size(beta_raw);
  vector[K + 1] beta;
  beta[K + 1] = 1;
  for (k in 1:K) {
    beta[k] = sqrt(variances[k]) * beta_raw[k];
    if (has_strong_priors) beta[k] += mean_slope[k] * (variances[k] - 1);
  }
  if (m == 1) return beta;
  return multiply_matrix(to_first_mode[m - 1], beta);
}

// The log determinant of transform_beta's Jacobian, without the constant part.
real compute_log_determinant(vector variances) {
  real log_determinant = 0;
  for (k in 1:size(variances)) log_determinant += log(variances[k]);
  return 0.5 * log_determinant;
}
