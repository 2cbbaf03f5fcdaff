// The map from effects_raw to the group effects. A P x P matrix is stored in column-major order.

// Returns a term's J x P^2 part of `information`, which begins after `start` entries.
matrix get_term_information(data vector information, int start, int J, int P) {
  matrix[J, P * P] H;
  for (c in 1:(P * P)) for (j in 1:J) H[j, c] = information[start + j + J * (c - 1)];
  return H;
}

// Returns (L' H L)[p, q] for each group, whose matrix H is a row of the argument H.
vector transform_information(data matrix H, vector L, int P, int p, int q) {
  vector[P * P] outer_product;
  for (a in 1:P) for (b in 1:P) {
    outer_product[a + P * (b - 1)] = L[a + P * (p - 1)] * L[b + P * (q - 1)];
  }
  return multiply_matrix(H, outer_product);
}

// Returns one term's effects, followed by their log prior density plus the log Jacobian. The
// vectors other than L have J consecutive elements, one for each group, in place of each entry.
//
// A group's effects are b = L v, where L is the Cholesky factor of their covariance and v has a
// standard normal prior. With the log likelihood approximated as gradient' b - b' H b / 2, v is
// normal with the precision R R' = I + L' H L and the mean (R R')^-1 L' gradient. So
//   w = R^-1 L' gradient,   v = R'^-1 (w + z)
// makes z about standard normal. If z is empty, the effects are integrated out, which is exact for
// a quadratic log likelihood, and only the log integral, w' w / 2 - log det R, is returned.
vector transform_term_effects(data matrix H, vector gradient, vector L, vector z, int P) {
  int J = rows(H), n = P * J;
  vector[P * n] R;
  vector[n] w, log_diagonal;

  // Row p of the Cholesky decomposition, and of the forward substitution for w.
  for (p in 1:P) {
    int row_p = J * (p - 1), diagonal = row_p + n * (p - 1);  // offsets in w and R
    for (j in 1:J) w[row_p + j] = L[p + P * (p - 1)] * gradient[row_p + j];
    for (q in (p + 1):P) for (j in 1:J) {
      w[row_p + j] = fma(L[q + P * (p - 1)], gradient[J * (q - 1) + j], w[row_p + j]);
    }
    for (q in 1:p) {
      int row_q = J * (q - 1), column_q = n * (q - 1);
      vector[J] remainder = transform_information(H, L, P, p, q);
      for (k in 0:(q - 2)) for (j in 1:J) {
        remainder[j] -= R[row_p + n * k + j] * R[row_q + n * k + j];
      }
      if (q < p) {
        for (j in 1:J) R[row_p + column_q + j] = remainder[j] / R[row_q + column_q + j];
        for (j in 1:J) w[row_p + j] -= R[row_p + column_q + j] * w[row_q + j];
      } else {
        for (j in 1:J) R[diagonal + j] = sqrt(1 + remainder[j]);
      }
    }
    for (j in 1:J) w[row_p + j] /= R[diagonal + j];
    for (j in 1:J) log_diagonal[row_p + j] = log(R[diagonal + j]);
  }

  vector[size(z) + 1] result;
  if (size(z) == 0) {
    result[1] = 0.5 * dot_self(w) - sum(log_diagonal);
    return result;
  }
  vector[n] v = add_vectors(w, z);
  for (reverse_index in 1:P) {
    int p = P + 1 - reverse_index, row_p = J * (p - 1), column_p = n * (p - 1);
    for (q in p:(P - 1)) for (j in 1:J) v[row_p + j] -= R[J * q + column_p + j] * v[J * q + j];
    for (j in 1:J) v[row_p + j] /= R[row_p + column_p + j];
  }
  for (p in 1:P) {
    int row_p = J * (p - 1);
    for (j in 1:J) result[row_p + j] = L[p] * v[j];
    for (q in 1:(p - 1)) for (j in 1:J) {
      result[row_p + j] = fma(L[p + P * q], v[J * q + j], result[row_p + j]);
    }
  }
  result[n + 1] = -0.5 * dot_self(v) - sum(log_diagonal);
  return result;
}

// Applies transform_term_effects to each term, given the effects of the terms before it, and
// returns all effects followed by the summed log density. A term beyond the end of z is integrated
// out. base_gradient is the log likelihood's gradient where all effects are 0.
vector transform_effects(vector z, vector cholesky_factors, vector base_gradient,
                         data array[] int P, data array[] int J, data vector information,
                         data array[] int coupling_start, data vector coupling_value,
                         data array[] int coupling_column) {
  vector[size(z) + 1] result;
  real log_density = 0;
  int start = 0, factor_start = 0, information_start = 0;
  for (t in 1:size(P)) {
    int n = P[t] * J[t], entry_count = P[t] * P[t], sampled_count = start < size(z) ? n : 0;
    vector[n] gradient = copy_segment(base_gradient, start, n);
    for (i in 1:n) for (k in (coupling_start[start + i] + 1):coupling_start[start + i + 1]) {
      gradient[i] = fma(coupling_value[k], result[coupling_column[k]], gradient[i]);
    }
    vector[sampled_count + 1] term_result = transform_term_effects(
        get_term_information(information, information_start, J[t], P[t]), gradient,
        copy_segment(cholesky_factors, factor_start, entry_count),
        copy_segment(z, start, sampled_count), P[t]);
    for (i in 1:sampled_count) result[start + i] = term_result[i];
    log_density += term_result[sampled_count + 1];
    start += n;
    factor_start += entry_count;
    information_start += entry_count * J[t];
  }
  result[size(z) + 1] = log_density;
  return result;
}

// Returns (I + S S') z for S = shift_directions. Its Jacobian is constant.
vector widen_shifts(vector z, data matrix shift_directions, data matrix transposed_directions) {
  vector[size(z)] widened = copy_segment(z, 0, size(z));
  if (cols(shift_directions) == 0) return widened;
  vector[size(z)] shifts
      = multiply_matrix(shift_directions, multiply_matrix(transposed_directions, widened));
  return add_vectors(widened, shifts);
}

// Returns Z b: the group effects' part of each row's linear predictor.
vector compute_group_eta(vector effects, data array[,] int Z_column, data array[] vector Z_value,
                         data array[] int is_intercept) {
  vector[size(Z_value[1])] eta = effects[Z_column[1]];
  if (!is_intercept[1]) eta .*= Z_value[1];
  for (e in 2:size(Z_value)) {
    vector[size(Z_value[1])] contribution = effects[Z_column[e]];
    if (!is_intercept[e]) contribution .*= Z_value[e];
    eta = add_vectors(eta, contribution);
  }
  return eta;
}

// Returns the terms of a Gaussian log likelihood that have the sampled effects b, which are
// -b' Z' X beta - b' Z' Z b / 2 with b and beta in units of sigma.
real compute_effect_cross_products(vector effects, vector beta, data matrix ZtX,
                                   data vector ZtZ_value, data array[,] int ZtZ_index) {
  vector[rows(ZtX)] linear_terms = multiply_matrix(ZtX, beta);
  for (i in 1:rows(ZtX)) linear_terms[i] *= effects[i];
  vector[size(ZtZ_value)] products;
  for (k in 1:size(ZtZ_value)) products[k] = effects[ZtZ_index[1, k]] * effects[ZtZ_index[2, k]];
  return -sum(linear_terms) - 0.5 * compute_weighted_sum(ZtZ_value, products);
}
