// Returns whether the path `likelihood` implements the family and link. The general path rejects an
// unsupported code itself.
int is_supported(data int likelihood, data int family, data int link) {
  int is_linear = family == FAMILY_GAUSSIAN() && link == LINK_IDENTITY();
  int is_logistic = family == FAMILY_BINOMIAL() && link == LINK_LOGIT();
  int is_log_linear
      = (family == FAMILY_POISSON() || family == FAMILY_NEG_BINOMIAL_2()) && link == LINK_LOG();
  int is_gamma = family == FAMILY_GAMMA() && link == LINK_LOG();
  int is_merged = likelihood == LIKELIHOOD_MERGED_ROWS() || likelihood == LIKELIHOOD_LARGE_COUNTS();
  return likelihood == LIKELIHOOD_GENERAL()
         || (likelihood == LIKELIHOOD_CROSS_PRODUCTS() && is_linear)
         || (likelihood == LIKELIHOOD_BERNOULLI_GLM() && is_logistic)
         || (likelihood == LIKELIHOOD_MERGED_ROWS() && is_gamma)
         || (is_merged && (is_logistic || is_log_linear));
}

// The log likelihood, up to a constant, on each path that has a linear predictor for each row:
// all but cross_products.stan. group_eta is the group effects' part of that predictor, and is all
// zeros unless has_groups.
real compute_log_likelihood(data int likelihood, data int family, data int link,
                            data real observation_count, data matrix X, data array[] int outcome,
                            data vector y, data vector trials, data vector weight,
                            data matrix count_table, data vector reference_eta,
                            data vector reference_log_density, data int has_groups, vector beta,
                            vector group_eta, real aux) {
  if (likelihood == LIKELIHOOD_BERNOULLI_GLM()) {
    return compute_bernoulli_log_likelihood(outcome, X, beta, group_eta);
  }
  vector[rows(X)] eta = multiply_matrix(X, beta);
  if (has_groups) eta = add_vectors(eta, group_eta);
  if (likelihood == LIKELIHOOD_MERGED_ROWS()) {
    return compute_merged_log_likelihood(family, y, trials, count_table, eta, aux);
  }
  if (likelihood == LIKELIHOOD_LARGE_COUNTS()) {
    return compute_large_count_log_likelihood(family, y, trials, count_table, reference_eta, eta,
                                              aux);
  }
  return compute_general_log_likelihood(family, link, observation_count, y, weight,
                                        reference_log_density, eta, aux);
}
