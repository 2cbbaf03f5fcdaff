// Returns its data, so that a test can compare what Stan read with what was passed.
data {
  int<lower=0> N, R, C;
  int i;
  real r;
  array[N] int ints;
  vector[N] v;
  vector[1] one;
  matrix[R, C] m;
  array[2] matrix[R, C] stack;
  complex_vector[N] z;
  array[2] tuple(int, vector[2]) t;
  tuple(complex_vector[2], matrix[2, 3]) plain;
  int<lower=0> K;
  array[K, 3] tuple(real, array[2, K] tuple(int, matrix[2, 3])) deep;
}
generated quantities {
  int i_out = i;
  real r_out = r;
  array[N] int ints_out = ints;
  vector[N] v_out = v;
  vector[1] one_out = one;
  matrix[R, C] m_out = m;
  array[2] matrix[R, C] stack_out = stack;
  complex_vector[N] z_out = z;
  array[2] tuple(int, vector[2]) t_out = t;
  array[K, 3] tuple(real, array[2, K] tuple(int, matrix[2, 3])) deep_out = deep;
  tuple(complex_vector[2], matrix[2, 3]) plain_out = plain;
  tuple(real, tuple(int, complex)) nested = (r, (i, to_complex(1, 2)));
}
