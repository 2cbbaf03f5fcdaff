// Sampling a posterior p with several modes. Each mode m has a map T_m from the raw parameters u,
// chosen so that u is about standard normal within that mode. The sampler's target is the sum over
// m of the terms
//   p(T_m(u)) |det T_m'(u)| w_m(T_m(u)),
// where the weights w_m sum to 1 at every point. If m is then drawn in proportion to its term,
// T_m(u) is a draw from p, for any maps and weights. All modes overlap in u, so one chain visits
// each in proportion to its mass. This is the Warp-U transformation of Wang, Jones and Meng (2022),
// "Warp bridge sampling: the next generation". With one mode, w = 1. Otherwise w_m is mode m's
// share of a mixture of the modes' approximations, weighted by their estimated masses.

// Returns the log density of mode j's approximation, which is the distribution of T_j(u) for a
// standard normal u, without the constant part of the Jacobian.
real compute_log_approximation(
    data int j, vector beta, real log_aux, vector log_scales, vector covariances,
    data array[] real log_aux_center, data array[] real log_aux_sd, data array[] real aux_power,
    data array[] vector log_scale_center, data vector log_scale_sd,
    data array[] matrix variance_shares, data array[] vector prior_share,
    data array[] vector mean_slope, data array[] matrix from_first_mode,
    data int uses_cross_products) {
  int K = size(beta) - 1;
  real log_aux_ratio = log_aux - log_aux_center[j];
  vector[K] variances = compute_beta_variances(
      log_aux_ratio, covariances, aux_power[j], variance_shares[j], prior_share[j], 1,
      uses_cross_products);
  vector[K + 1] local_beta = beta;
  if (j > 1) local_beta = multiply_matrix(from_first_mode[j - 1], beta);

  // The squared norm of u = T_j^-1(parameters).
  real squared_norm = square(log_aux_ratio / log_aux_sd[j]);
  for (k in 1:K) {
    squared_norm += square(local_beta[k] - mean_slope[j, k] * (variances[k] - 1)) / variances[k];
  }
  for (i in 1:size(log_scales)) {
    squared_norm += square((log_scales[i] - log_scale_center[j, i]) / log_scale_sd[i]);
  }
  return -0.5 * squared_norm - compute_log_determinant(variances);
}

// Returns a mode m, drawn in proportion to its term.
int draw_mode_rng(vector log_terms) {
  int mode_count = size(log_terms);
  if (mode_count == 1) return 1;
  real log_total = compute_log_sum_exp(log_terms), remaining = uniform_rng(0, 1);
  for (m in 1:(mode_count - 1)) {
    remaining -= exp(log_terms[m] - log_total);
    if (remaining < 0) return m;
  }
  return mode_count;
}
