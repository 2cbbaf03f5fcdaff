// Fast path for the logit or log link. Rows with the same predictors are merged: y and
// trials are their weighted sums, and a row of a family other than the binomial has one trial.
// count_table has each distinct response and its total weight, for the terms without eta. For
// the Gamma, whose shape is phi, it has one row: the geometric mean of the responses.
real compute_merged_log_likelihood(data int family, data vector y, data vector trials,
                                   data matrix count_table, vector eta, real phi) {
  int N = size(eta);
  vector[N] terms;
  if (family == FAMILY_GAMMA()) {
    for (n in 1:N) terms[n] = exp(-eta[n]);
    return -phi * (compute_weighted_sum(trials, eta) + compute_weighted_sum(y, terms))
           + count_table[1, 2] * (phi * log(phi * count_table[1, 1]) - lgamma(phi));
  }
  real log_likelihood = compute_weighted_sum(y, eta);
  if (family == FAMILY_BINOMIAL()) {
    for (n in 1:N) terms[n] = log1p_exp(eta[n]);
    return log_likelihood - compute_weighted_sum(trials, terms);
  }
  if (family == FAMILY_POISSON()) {
    for (n in 1:N) terms[n] = exp(eta[n]);
    return log_likelihood - compute_weighted_sum(trials, terms);
  }
  if (family == FAMILY_NEG_BINOMIAL_2()) {
    for (n in 1:N) terms[n] = log(phi + exp(eta[n]));
    real constant_term = phi * log(phi) - lgamma(phi);
    for (i in 1:rows(count_table)) {
      log_likelihood += count_table[i, 2] * (lgamma(count_table[i, 1] + phi) + constant_term);
    }
    return log_likelihood - compute_weighted_sum(y, terms)
           - phi * compute_weighted_sum(trials, terms);
  }
  reject("compute_merged_log_likelihood does not support the family code ", family);
}
