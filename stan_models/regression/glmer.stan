// The program of stan_glmer(). The formula, family, priors and observations are all data.
//
// Given the coefficients, the covariances and the earlier terms, a group's effects are nearly
// normal, with a mean and a precision that follow from the gradient and information in the data.
// The sampler draws their standardized deviation from that mean, which is non-centered for a group
// with few rows and centered for one with many. That is a change of variables, so the posterior is
// exact. With cross products, the last term is exactly normal: it is integrated out of the target,
// and drawn in generated quantities.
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
#include parts/covariances.stan
#include parts/group_effects.stan

  // Returns the log of mode m's term of the target (see modes.stan). With one mode, that is the log
  // posterior density plus the log Jacobian. Inside the loop that calls it, clang would inline all
  // of this code several times, which lengthens the build.
  real compute_log_term(
      data int m, vector beta_raw, vector aux_raw, vector scales_raw, vector correlations_raw,
      vector effects_raw,
      // coordinates
      data array[] real log_aux_center, data array[] real log_aux_sd, data array[] real aux_power,
      data array[] matrix variance_shares, data array[] vector prior_share,
      data array[] vector mean_slope, data int has_strong_priors,
      data array[] vector log_scale_center, data vector log_scale_sd, data vector second_moments,
      // modes
      data int mode_count, data array[] matrix to_first_mode, data array[] matrix from_first_mode,
      data array[] real mode_log_determinant, data array[] real mode_log_height,
      // priors
      data matrix to_normal, data matrix to_student, data vector df, data int aux_prior,
      data real aux_location, data real aux_scale, data real aux_df, data vector shape,
      data vector scale, data vector concentration, data vector correlation_shape,
      // likelihood
      data int likelihood, data int family, data int link, data int uses_cross_products,
      data real observation_count, data matrix X, data array[] int outcome, data vector y,
      data vector trials, data vector weight, data matrix count_table, data vector reference_eta,
      data vector reference_log_density, data array[,] int Z_column, data array[] vector Z_value,
      data array[] int is_intercept, data matrix ZtX, data vector ZtZ_value,
      data array[,] int ZtZ_index,
      // group effects
      data array[] int P, data array[] int J, data vector information,
      data matrix beta_to_gradient, data array[] int coupling_start, data vector coupling_value,
      data array[] int coupling_column, data matrix shift_directions,
      data matrix transposed_directions) {
    int K = size(beta_raw), Q = rows(beta_to_gradient), Q_sampled = size(effects_raw);
    int covariance_size = size(second_moments);
    real log_aux_ratio = size(aux_raw) ? log_aux_sd[m] * aux_raw[1] : 0;
    real log_aux = log_aux_center[m] + log_aux_ratio;
    real aux = exp(log_aux);
    vector[sum(P)] log_scales = apply_affine_map(log_scale_center[m], log_scale_sd, scales_raw);
    vector[size(correlations_raw)] partial_correlations = transform_correlations(correlations_raw);
    vector[covariance_size] cholesky_factors
        = build_cholesky_factors(log_scales, partial_correlations, P, second_moments);
    vector[covariance_size] covariances = compute_covariances(cholesky_factors, P);
    vector[K] variances = compute_beta_variances(
        log_aux_ratio, covariances, aux_power[m], variance_shares[m], prior_share[m],
        has_strong_priors, uses_cross_products);
    vector[K + 1] beta
        = transform_beta(m, beta_raw, variances, mean_slope[m], to_first_mode, has_strong_priors);
    real log_term = mode_log_determinant[m] + log_aux + compute_log_determinant(variances);

    real sigma_ratio = uses_cross_products ? aux / exp(log_aux_center[1]) : 1.0;
    vector[K + 1] scaled_beta = divide_vector(beta, sigma_ratio);
    vector[Q] base_gradient = multiply_matrix(beta_to_gradient, scaled_beta);
    vector[Q_sampled + 1] effects = transform_effects(
        widen_shifts(effects_raw, shift_directions, transposed_directions), cholesky_factors,
        base_gradient, P, J, information, coupling_start, coupling_value, coupling_column);
    log_term += effects[Q_sampled + 1];  // their log prior density and log Jacobian

    log_term += compute_coefficient_log_prior(beta, to_normal, to_student, df);
    log_term += compute_aux_log_prior(aux, aux_prior, aux_location, aux_scale, aux_df);
    // As in rstanarm, tau is in units of aux. With cross products, the covariances already are.
    real tau_unit = uses_cross_products ? 1.0 : aux;
    log_term += compute_decov_log_prior(covariances, partial_correlations, tau_unit, P, shape,
                                        scale, concentration, correlation_shape);
    if (uses_cross_products) {
      log_term += compute_cross_products_log_likelihood(X, observation_count, beta, sigma_ratio);
      if (size(ZtZ_value) > 0) {
        log_term += compute_effect_cross_products(effects, scaled_beta, ZtX, ZtZ_value, ZtZ_index);
      }
    } else if (rows(X) > 0) {
      log_term += compute_log_likelihood(
          likelihood, family, link, observation_count, X, outcome, y, trials, weight, count_table,
          reference_eta, reference_log_density, 1, beta,
          compute_group_eta(effects, Z_column, Z_value, is_intercept), aux);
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

  // Term t has P[t] effects for each of J[t] groups. The Q effects are ordered by term, then
  // effect, then group. With cross products, they and their sds are in units of sigma.
  int<lower=1> T;
  array[T] int<lower=1> P, J;
  int<lower=0> Q;
  int<lower=0, upper=Q> Q_sampled;

  // The sparse design matrix Z of the effects, which has sum(P) entries in each row.
  int<lower=0, upper=N> Z_row_count;  // 0 with cross products
  array[sum(P), Z_row_count] int<lower=1, upper=Q> Z_column;
  array[sum(P)] vector[Z_row_count] Z_value;
  array[sum(P)] int<lower=0, upper=1> is_intercept;

  // With cross products: Z' X and the upper triangle of Z' Z, for the sampled effects. Entries off
  // the diagonal are doubled.
  int<lower=0, upper=Q_sampled> ZtX_row_count;
  matrix[ZtX_row_count, K + 1] ZtX;
  int<lower=0> ZtZ_size;
  vector[ZtZ_size] ZtZ_value;
  array[2, ZtZ_size] int ZtZ_index;

  // A quadratic approximation of the log likelihood in each group's effects: the information
  // Z' W Z, for the working weights W, and the gradient where those effects are 0. The gradient is
  // beta_to_gradient * beta, plus a sparse coupling matrix times the effects of the earlier terms.
  int<lower=0> information_size;
  vector[information_size] information;  // a J x P^2 matrix for each term
  matrix[Q, K + 1] beta_to_gradient;
  array[Q + 1] int coupling_start;  // the number of entries before each row
  vector[coupling_start[Q + 1]] coupling_value;
  array[coupling_start[Q + 1]] int coupling_column;

  // A later term can cancel a common shift of all groups of an earlier one, so the posterior is
  // wider in these directions than the groups' separate precisions imply.
  int<lower=0> shift_count;
  matrix[Q_sampled, shift_count] shift_directions;
  matrix[shift_count, Q_sampled] transposed_directions;

  // The decov prior, and the map from scales_raw (see covariances.stan).
  vector<lower=0>[T] shape, scale;
  vector<lower=0>[sum(P)] concentration;
  int<lower=0> correlation_count;
  vector<lower=0>[correlation_count] correlation_shape;
  array[mode_count] vector[sum(P)] log_scale_center;
  vector[sum(P)] log_scale_sd;
  vector[covariance_size] second_moments;  // of each term's predictors
}
transformed data {
#include parts/likelihood/transformed_data.stan
}
parameters {
  vector[K] beta_raw;
  vector[has_aux] aux_raw;
  vector[sum(P)] scales_raw;
  vector[correlation_count] correlations_raw;
  vector[Q_sampled] effects_raw;
}
transformed parameters {
  vector[mode_count] log_terms;
  for (m in 1:mode_count) {
    log_terms[m] = compute_log_term(
        m, beta_raw, aux_raw, scales_raw, correlations_raw, effects_raw, log_aux_center,
        log_aux_sd, aux_power, variance_shares, prior_share, mean_slope, has_strong_priors,
        log_scale_center, log_scale_sd, second_moments, mode_count, to_first_mode, from_first_mode,
        mode_log_determinant, mode_log_height, to_normal, to_student, df, aux_prior, aux_location,
        aux_scale, aux_df, shape, scale, concentration, correlation_shape, likelihood, family,
        link, uses_cross_products, observation_count, X, outcome, y, trials, weight, count_table,
        reference_eta, reference_log_density, Z_column, Z_value, is_intercept, ZtX, ZtZ_value,
        ZtZ_index, P, J, information, beta_to_gradient, coupling_start, coupling_value,
        coupling_column, shift_directions, transposed_directions);
  }
}
model {
  target += mode_count == 1 ? log_terms[1] : compute_log_sum_exp(log_terms);
}
generated quantities {
  int mode = draw_mode_rng(log_terms);
  real aux;
  vector[K + 1] beta;
  vector[covariance_size] covariances;
  vector[Q] effects;
  {
    real log_aux_ratio = has_aux ? log_aux_sd[mode] * aux_raw[1] : 0;
    aux = exp(log_aux_center[mode] + log_aux_ratio);
    vector[sum(P)] log_scales = apply_affine_map(log_scale_center[mode], log_scale_sd, scales_raw);
    vector[correlation_count] partial_correlations = transform_correlations(correlations_raw);
    vector[covariance_size] cholesky_factors
        = build_cholesky_factors(log_scales, partial_correlations, P, second_moments);
    covariances = compute_covariances(cholesky_factors, P);
    vector[K] variances = compute_beta_variances(
        log_aux_ratio, covariances, aux_power[mode], variance_shares[mode], prior_share[mode],
        has_strong_priors, uses_cross_products);
    beta = transform_beta(mode, beta_raw, variances, mean_slope[mode], to_first_mode,
                          has_strong_priors);

    vector[Q_sampled] sampled_z
        = widen_shifts(effects_raw, shift_directions, transposed_directions);
    vector[Q] z;
    for (q in 1:Q) z[q] = q <= Q_sampled ? sampled_z[q] : std_normal_rng();
    real sigma_ratio = uses_cross_products ? aux / exp(log_aux_center[1]) : 1.0;
    vector[K + 1] scaled_beta = divide_vector(beta, sigma_ratio);
    vector[Q] base_gradient = multiply_matrix(beta_to_gradient, scaled_beta);
    vector[Q + 1] result = transform_effects(z, cholesky_factors, base_gradient, P, J, information,
                                             coupling_start, coupling_value, coupling_column);
    effects = copy_segment(result, 0, Q);
  }
}
