// merged_rows.stan for counts so large that its terms cancel to rounding error: with 1e13 events in
// total, they are about 1e14 and vary by about 1. Here the binomial and Poisson log densities are
// relative to their values at reference_eta, and the negative binomial's has no large terms.
real compute_large_count_log_likelihood(data int family, data vector y, data vector trials,
                                        data matrix count_table, data vector reference_eta,
                                        vector eta, real phi) {
  if (family == FAMILY_NEG_BINOMIAL_2()) {
    real log_likelihood = 0, log_phi = log(phi);
    for (n in 1:size(eta)) {
      real log_odds = eta[n] - log_phi;
      log_likelihood -= y[n] * log1p_exp(-log_odds) + trials[n] * phi * log1p_exp(log_odds);
    }
    for (i in 1:rows(count_table)) {
      log_likelihood -= count_table[i, 2]
                        * (lbeta(count_table[i, 1] + 1, phi) + log(count_table[i, 1] + phi));
    }
    return log_likelihood;
  }
  // expm1(change) is the relative change of the odds or the mean.
  vector[size(eta)] change, terms;
  for (n in 1:size(eta)) change[n] = eta[n] - reference_eta[n];
  if (family == FAMILY_BINOMIAL()) {
    for (n in 1:size(eta)) terms[n] = log1p(inv_logit(reference_eta[n]) * expm1(change[n]));
  } else if (family == FAMILY_POISSON()) {
    for (n in 1:size(eta)) terms[n] = exp(reference_eta[n]) * expm1(change[n]);
  } else {
    reject("compute_large_count_log_likelihood does not support the family code ", family);
  }
  return compute_weighted_sum(y, change) - compute_weighted_sum(trials, terms);
}
