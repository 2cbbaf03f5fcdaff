// The program of stan_glm(prior=hs()): the regularized horseshoe of Piironen and Vehtari (2017),
// "Sparsity information and regularization in the horseshoe and other shrinkage priors".
//   slope[j] ~ normal(0, q[j]^-1/2),   q[j] = 1 / (tau lambda[j])^2 + 1 / c^2,
//   lambda[j] ~ half-t(local_df[j], 1),   tau ~ half-t(global_df, global_scale * unit),
//   c^2 ~ scaled-inv-chi^2(slab_df, slab_scale),
// where unit is sigma in the Gaussian family, and otherwise 1.
//
// The sampler moves z[j] = slope[j] * sqrt(q[j] + information[j]), whose conditional sd is about 1
// at every q[j]. That is the non-centered form while the prior dominates a slope, and the centered
// form while the likelihood does. Any `information` gives the same posterior.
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
}
data {
#include parts/likelihood/data.stan

  // The intercept's prior (see priors.stan).
  int<lower=0, upper=1> has_intercept, K_normal, K_student;
  matrix[K_normal, has_intercept + 1] to_normal;
  matrix[K_student, has_intercept + 1] to_student;
  vector<lower=0>[K_student] df;

  int<lower=0> P;  // the number of slopes
  vector<lower=0>[P] local_df;
  real<lower=0> global_df, global_scale, slab_df, slab_scale;
  int<lower=0, upper=1> has_response_scale;

  // An estimate of the posterior, about which the chains start.
  vector<lower=0>[P] information;
  vector[P] z_center, log_lambda_center;
  real log_slab_center;
  array[1] real log_aux_center, log_aux_sd;
}
transformed data {
#include parts/likelihood/transformed_data.stan
  vector[N] group_eta = rep_vector(0, N);
  vector[P] half_df_plus_one;
  for (j in 1:P) half_df_plus_one[j] = 0.5 * (local_df[j] + 1);
}
parameters {
  vector[has_intercept] intercept_raw;
  vector[P] z_raw, log_lambda_raw;
  real log_global;  // log(tau / (global_scale * unit))
  real log_slab_raw;
  vector[has_aux] aux_raw;
}
transformed parameters {
  real aux;
  vector[K + 1] beta;  // the standardized intercept, the slopes and a 1
  real log_prior;  // with the log Jacobian
  {
    real log_aux = log_aux_center[1];
    if (has_aux) log_aux += log_aux_sd[1] * aux_raw[1];
    aux = exp(log_aux);
    real log_tau = log(global_scale) + log_global;
    if (has_response_scale) log_tau += log_aux;
    real log_slab = log_slab_center + log_slab_raw;  // log(c / slab_scale)
    real global_precision = exp(-2 * log_tau);
    real slab_precision = exp(-2 * log_slab) / square(slab_scale);

    vector[P] log_lambda, slope_terms, local_terms;
    for (j in 1:P) {
      log_lambda[j] = log_lambda_center[j] + log_lambda_raw[j];
      real inverse_square_lambda = exp(-2 * log_lambda[j]);
      real q = fma(global_precision, inverse_square_lambda, slab_precision);
      real precision = q + information[j];
      real z = z_center[j] + z_raw[j];
      real shrinkage = q / precision;  // given q, z has the prior variance 1 / shrinkage
      beta[has_intercept + j] = z / sqrt(precision);
      slope_terms[j] = log(shrinkage) - shrinkage * square(z);
      local_terms[j] = log(inverse_square_lambda + inv(local_df[j]));
    }
    vector[has_intercept + 1] intercept;
    if (has_intercept) {
      intercept[1] = intercept_raw[1];
      beta[1] = intercept_raw[1];
    }
    intercept[has_intercept + 1] = 1;
    beta[K + 1] = 1;

    log_prior = 0.5 * sum(slope_terms) - compute_weighted_sum(local_df, log_lambda)
                - compute_weighted_sum(half_df_plus_one, local_terms);
    log_prior += log_global - 0.5 * (global_df + 1) * log1p_exp(2 * log_global - log(global_df));
    log_prior -= slab_df * (log_slab + 0.5 * exp(-2 * log_slab));
    log_prior += compute_coefficient_log_prior(intercept, to_normal, to_student, df);
    log_prior += log_aux + compute_aux_log_prior(aux, aux_prior, aux_location, aux_scale, aux_df);
  }
}
model {
  target += log_prior;
  if (uses_cross_products) {
    real sigma_ratio = aux / exp(log_aux_center[1]);
    target += compute_cross_products_log_likelihood(X, observation_count, beta, sigma_ratio);
  } else if (N > 0) {
    target += compute_log_likelihood(
        likelihood, family, link, observation_count, X, outcome, y, trials, weight, count_table,
        reference_eta, reference_log_density, 0, beta, group_eta, aux);
  }
}
