// The vector operations of the regression programs. Each distinct vector expression in a Stan
// program instantiates its own C++ templates, which lengthens the build by up to a second, while a
// loop over scalars adds little and has nearly as fast a gradient. So most elementwise work is
// written as loops, and the rest goes through these functions, which share their templates.

vector multiply_matrix(data matrix A, vector x) {
  return A * x;
}

vector add_vectors(vector x, vector y) {
  return x + y;
}

real compute_weighted_sum(data vector weights, vector x) {
  return dot_product(weights, x);
}

// Returns the squared norm of A * x.
real compute_squared_norm(data matrix A, vector x) {
  vector[rows(A)] product = multiply_matrix(A, x);
  return dot_self(product);
}

real compute_log_sum_exp(vector x) {
  real largest = x[1], total = 0;
  for (i in 2:size(x)) if (x[i] > largest) largest = x[i];
  for (i in 1:size(x)) total += exp(x[i] - largest);
  return largest + log(total);
}

// Returns the `count` elements of x that follow its first `start`.
vector copy_segment(vector x, int start, int count) {
  vector[count] result;
  for (i in 1:count) result[i] = x[start + i];
  return result;
}

// Returns center + scale .* x.
vector apply_affine_map(data vector center, data vector scale, vector x) {
  vector[size(x)] result;
  for (i in 1:size(x)) result[i] = center[i] + scale[i] * x[i];
  return result;
}

vector divide_vector(vector x, real divisor) {
  vector[size(x)] result;
  for (i in 1:size(x)) result[i] = x[i] / divisor;
  return result;
}
