// The program of stan_glm(). The formula, family, priors and observations are all data.
functions {
#include parts/codes.stan
#include parts/algebra.stan
#include parts/likelihood/general.stan
#include parts/likelihood/cross_products.stan
#include parts/likelihood/bernoulli_glm.stan
#include parts/likelihood/merged_rows.stan
#include parts/likelihood/large_counts.stan
#include parts/likelihood/dispatch.stan
#include parts/priors.stan
#include parts/coordinates.stan
#include parts/modes.stan

  // Returns the log of mode m's term of the target (see modes.stan). With one mode, that is the log
  // posterior density plus the log Jacobian. Inside the loop that calls it, clang would inline all
  // of this code several times, which lengthens the build.
  real compute_log_term(
      data int m, vector beta_raw, vector aux_raw,
      // coordinates
      data array[] real log_aux_center, data array[] real log_aux_sd, data array[] real aux_power,
      data array[] matrix variance_shares, data array[] vector prior_share,
      data array[] vector mean_slope, data int has_strong_priors,
      data array[] vector log_scale_center, data vector log_scale_sd,
      // modes
      data int mode_count, data array[] matrix to_first_mode, data array[] matrix from_first_mode,
      data array[] real mode_log_determinant, data array[] real mode_log_height,
      // priors
      data matrix to_normal, data matrix to_student, data vector df, data int aux_prior,
      data real aux_location, data real aux_scale, data real aux_df,
      // likelihood
      data int likelihood, data int family, data int link, data int uses_cross_products,
      data real observation_count, data matrix X, data array[] int outcome, data vector y,
      data vector trials, data vector weight, data matrix count_table, data vector reference_eta,
      data vector reference_log_density,
      // placeholders for the group terms
      data vector group_eta, data vector covariances, data vector log_scales) {
    int K = size(beta_raw);
    real log_aux_ratio = size(aux_raw) ? log_aux_sd[m] * aux_raw[1] : 0;
    real log_aux = log_aux_center[m] + log_aux_ratio;
    real aux = exp(log_aux);
    vector[K] variances = compute_beta_variances(
        log_aux_ratio, covariances, aux_power[m], variance_shares[m], prior_share[m],
        has_strong_priors, uses_cross_products);
    vector[K + 1] beta
        = transform_beta(m, beta_raw, variances, mean_slope[m], to_first_mode, has_strong_priors);
    real log_term = mode_log_determinant[m] + log_aux + compute_log_determinant(variances);

    log_term += compute_coefficient_log_prior(beta, to_normal, to_student, df);
    log_term += compute_aux_log_prior(aux, aux_prior, aux_location, aux_scale, aux_df);
    if (uses_cross_products) {
      real sigma_ratio = aux / exp(log_aux_center[1]);
      log_term += compute_cross_products_log_likelihood(X, observation_count, beta, sigma_ratio);
    } else if (rows(X) > 0) {
      log_term += compute_log_likelihood(
          likelihood, family, link, observation_count, X, outcome, y, trials, weight, count_table,
          reference_eta, reference_log_density, 0, beta, group_eta, aux);
    }
    if (mode_count > 1) {
      vector[mode_count] log_weights;
      for (j in 1:mode_count) {
        log_weights[j] = mode_log_height[j] + compute_log_approximation(
            j, beta, log_aux, log_scales, covariances, log_aux_center, log_aux_sd, aux_power,
            log_scale_center, log_scale_sd, variance_shares, prior_share, mean_slope,
            from_first_mode, uses_cross_products);
      }
      log_term += log_weights[m] - compute_log_sum_exp(log_weights);
    }
    return log_term;
  }
}
data {
#include parts/likelihood/data.stan
#include parts/data.stan
}
transformed data {
#include parts/likelihood/transformed_data.stan

  // There are no group terms.
  vector[N] group_eta = rep_vector(0, N);
  vector[0] covariances, log_scales, log_scale_sd;
  array[mode_count] vector[0] log_scale_center;
}
parameters {
  vector[K] beta_raw;
  vector[has_aux] aux_raw;
}
transformed parameters {
  vector[mode_count] log_terms;
  for (m in 1:mode_count) {
    log_terms[m] = compute_log_term(
        m, beta_raw, aux_raw, log_aux_center, log_aux_sd, aux_power, variance_shares, prior_share,
        mean_slope, has_strong_priors, log_scale_center, log_scale_sd, mode_count, to_first_mode,
        from_first_mode, mode_log_determinant, mode_log_height, to_normal, to_student, df,
        aux_prior, aux_location, aux_scale, aux_df, likelihood, family, link, uses_cross_products,
        observation_count, X, outcome, y, trials, weight, count_table, reference_eta,
        reference_log_density, group_eta, covariances, log_scales);
  }
}
model {
  target += mode_count == 1 ? log_terms[1] : compute_log_sum_exp(log_terms);
}
generated quantities {
  int mode = draw_mode_rng(log_terms);
  real aux;
  vector[K + 1] beta;
  {
    real log_aux_ratio = has_aux ? log_aux_sd[mode] * aux_raw[1] : 0;
    aux = exp(log_aux_center[mode] + log_aux_ratio);
    vector[K] variances = compute_beta_variances(
        log_aux_ratio, covariances, aux_power[mode], variance_shares[mode], prior_share[mode],
        has_strong_priors, uses_cross_products);
    beta = transform_beta(mode, beta_raw, variances, mean_slope[mode], to_first_mode,
                          has_strong_priors);
  }
}
