// The covariance matrices of the group terms, and their prior. The terms' P[t] x P[t] matrices are
// concatenated in one vector, each in column-major order.

// Returns the partial correlations, which are in (-1, 1).
vector transform_correlations(vector correlations_raw) {
  vector[size(correlations_raw)] correlations;
  for (k in 1:size(correlations)) correlations[k] = tanh(0.5 * correlations_raw[k]);
  return correlations;
}

// Returns the Cholesky factors of the covariance matrices. The data identify best the variance that
// a term adds to an average row, trace(second_moments * covariance), so the term's first log scale
// is the log of its square root. The others are log(sd[p] / sd[1]). Correlations are built from
// partial correlations as in the C-vine of Lewandowski, Kurowicka and Joe (2009).
vector build_cholesky_factors(vector log_scales, vector partial_correlations, data array[] int P,
                              data vector second_moments) {
  vector[size(second_moments)] factors;
  for (i in 1:size(factors)) factors[i] = 0;
  int start = 0, first_scale = 1, k = 1;
  for (n in P) {
    for (p in 1:n) {
      real remaining_sd = p == 1 ? 1.0 : exp(log_scales[first_scale + p - 1]);
      for (q in 1:(p - 1)) {
        factors[start + p + n * (q - 1)] = remaining_sd * partial_correlations[k];
        remaining_sd *= sqrt(1 - square(partial_correlations[k]));
        k += 1;
      }
      factors[start + p + n * (p - 1)] = remaining_sd;
    }
    real row_variance = 0;
    for (p in 1:n) for (q in 1:n) for (c in 0:(min(p, q) - 1)) {
      row_variance += second_moments[start + p + n * (q - 1)]
                      * factors[start + p + n * c] * factors[start + q + n * c];
    }
    real rescaling = exp(log_scales[first_scale]) / sqrt(row_variance);
    for (i in 1:(n * n)) factors[start + i] *= rescaling;
    start += n * n;
    first_scale += n;
  }
  return factors;
}

// Returns L L' for each Cholesky factor L.
vector compute_covariances(vector factors, data array[] int P) {
  vector[size(factors)] covariances;
  int start = 0;
  for (n in P) {
    for (p in 1:n) for (q in 1:n) {
      real total = factors[start + p] * factors[start + q];
      for (k in 1:(min(p, q) - 1)) total += factors[start + p + n * k] * factors[start + q + n * k];
      covariances[start + p + n * (q - 1)] = total;
    }
    start += n * n;
  }
  return covariances;
}

// The decov prior, as a log density of the log scales and correlations_raw. For each term,
// tau = sqrt(mean variance) / tau_unit is gamma(shape, scale), and the variances' shares of their
// sum are Dirichlet(concentration). Under the LKJ prior, the partial correlations are independent
// and beta(correlation_shape, correlation_shape) on (-1, 1).
real compute_decov_log_prior(vector covariances, vector partial_correlations, real tau_unit,
                             data array[] int P, data vector shape, data vector scale,
                             data vector concentration, data vector correlation_shape) {
  real log_prior = 0;
  int start = 0, first_effect = 1;
  for (t in 1:size(P)) {
    int n = P[t];
    real total_variance = 0;
    for (p in 0:(n - 1)) total_variance += covariances[start + 1 + p * (n + 1)];
    for (p in 0:(n - 1)) {
      log_prior += concentration[first_effect + p]
                   * log(covariances[start + 1 + p * (n + 1)] / total_variance);
    }
    real tau = sqrt(total_variance / n) / tau_unit;
    log_prior += shape[t] * log(tau) - tau / scale[t];
    start += n * n;
    first_effect += n;
  }
  for (k in 1:size(partial_correlations)) {
    log_prior += correlation_shape[k] * log1m(square(partial_correlations[k]));
  }
  return log_prior;
}
