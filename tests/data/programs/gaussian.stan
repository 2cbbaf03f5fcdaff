// The posterior is normal, with mean y and the given precision.
functions {
  real some_rows(array[] int rows, int first, int last, vector gap, matrix precision) {
    return -0.5 * dot_product(gap[rows], precision[rows] * gap);
  }
}
data {
  int K;
  vector[K] y;
  matrix[K, K] precision;
  real limit;
}
transformed data {
  int hidden = abs(-K);  // a size that only Stan can work out
}
parameters {
  vector[K] theta;
}
model {
  target += reduce_sum(some_rows, linspaced_int_array(K, 1, K), 1, theta - y, precision);
}
generated quantities {
  array[K] real y_rep = normal_rng(theta, 1);
  vector[K] log_lik = -0.5 * square(y - theta) / 100;
  matrix[K, K] products = theta * theta';
  vector[4 * hidden] lengthy = rep_vector(theta[1], 4 * K);
  if (theta[1] > limit) reject("past the limit");
}
