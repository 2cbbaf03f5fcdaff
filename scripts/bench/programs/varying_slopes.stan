data { int N; int J; array[N] int group; matrix[N, 2] X; vector[N] y; }
parameters {
  row_vector[2] b;
  matrix[2, J] z;
  cholesky_factor_corr[2] L;
  vector<lower=0>[2] tau;
  real<lower=0> sigma;
}
model {
  matrix[J, 2] beta = rep_matrix(b, J) + (diag_pre_multiply(tau, L) * z)';
  to_vector(z) ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  b ~ normal(0, 3);
  tau ~ exponential(1);
  sigma ~ exponential(1);
  y ~ normal(rows_dot_product(beta[group], X), sigma);
}
