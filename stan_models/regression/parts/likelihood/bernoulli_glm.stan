// Fast path for the binomial with the logit link and one trial in each row. Stan's GLM density has
// an analytic gradient, and takes about half the time for a row that merged_rows.stan takes.
real compute_bernoulli_log_likelihood(data array[] int outcome, data matrix X, vector beta,
                                      vector group_eta) {
  return bernoulli_logit_glm_lpmf(outcome | X, group_eta, beta);
}
