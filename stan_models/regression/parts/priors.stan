// The log prior density of the coefficients, up to a constant. The matrices map beta to
// (coefficient - location) / scale for the coefficients with each kind of prior.
real compute_coefficient_log_prior(vector beta, data matrix to_normal, data matrix to_student,
                                   data vector df) {
  real log_prior = 0;
  if (rows(to_normal) > 0) log_prior -= 0.5 * compute_squared_norm(to_normal, beta);
  if (rows(to_student) > 0) {
    vector[rows(to_student)] z = multiply_matrix(to_student, beta);
    for (k in 1:size(z)) log_prior -= 0.5 * (df[k] + 1) * log1p(square(z[k]) / df[k]);
  }
  return log_prior;
}

// The log prior density of the auxiliary parameter, up to a constant.
real compute_aux_log_prior(real aux, data int aux_prior, data real location, data real scale,
                           data real df) {
  if (aux_prior == AUX_PRIOR_FLAT()) return 0;
  real z = (aux - location) / scale;
  if (aux_prior == AUX_PRIOR_EXPONENTIAL()) return -z;
  if (aux_prior == AUX_PRIOR_NORMAL()) return -0.5 * square(z);
  if (aux_prior == AUX_PRIOR_STUDENT_T()) return -0.5 * (df + 1) * log1p(square(z) / df);
  reject("compute_aux_log_prior does not support the aux_prior code ", aux_prior);
}
