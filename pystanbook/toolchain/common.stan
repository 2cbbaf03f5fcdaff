// Never run. Its C++ goes into the precompiled header, so that the templates behind everyday
// declarations and densities are instantiated once rather than in every build.
data {
  int<lower=0> N;
  int<lower=0, upper=N> k;
  real<lower=0> r;
  array[N] int<lower=0> counts;
  array[N] int<lower=1, upper=N> group;
  array[N] real<lower=0> reals;
  vector<lower=0>[N] y;
  matrix[N, N] X;
}
parameters {
  real a;
  real<lower=0> s;
  real<lower=0, upper=1> p;
  vector[N] b;
  vector<lower=0>[N] scales;
  array[N] real c;
  matrix[N, N] Z;
  simplex[N] shares;
  cholesky_factor_corr[N] L;
}
transformed parameters {
  vector[N] u = a + s * b;
  vector[N] eta = a + X * b;
  real<lower=0> t = sqrt(square(s) + exp(a) / log(s)) * inv_logit(a);
  matrix[N, N] B = (diag_pre_multiply(scales, L) * Z)';
}
model {
  a ~ normal(0, 1);
  a ~ normal(r, r);
  a ~ normal(a, s);
  a ~ std_normal();
  a ~ student_t(3, 0, 2.5);
  s ~ cauchy(0, 1);
  s ~ cauchy(0, 2.5);
  s ~ exponential(1);
  s ~ lognormal(0, 1);
  s ~ gamma(1, 1);
  s ~ gamma(r, r);
  p ~ beta(1, 1);
  p ~ beta(r, r);
  b ~ normal(0, 1);
  b ~ normal(0, r);
  b ~ normal(0, s);
  b ~ normal(a, s);
  b ~ std_normal();
  c ~ normal(0, 1);
  c ~ normal(a, s);
  scales ~ exponential(1);
  scales ~ cauchy(0, 2.5);
  to_vector(Z) ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  k ~ binomial(N, p);
  counts ~ bernoulli(p);
  counts ~ poisson(s);
  counts ~ bernoulli_logit(eta);
  counts ~ bernoulli_logit(X * b);
  counts ~ binomial_logit(counts, eta);
  counts ~ poisson_log(eta);
  reals ~ normal(a, s);
  reals ~ normal(b, reals);
  y ~ normal(a, s);
  y ~ normal(b, y);
  y ~ normal(eta, s);
  y ~ normal(a + a * y, s);
  y ~ normal(X * b, s);
  y ~ normal(a + X * b, s);
  y ~ normal(b[group], s);
  y ~ multi_normal_cholesky(b, cholesky_decompose(Z));
  for (n in 1:N) {
    vector[N] v;
    v[n] = b[group[n]] + c[n] * reals[n] + X[n] * b + Z[n, n] * X[n, n];
    y[n] ~ normal(v[n], s);
    counts[n] ~ bernoulli_logit(v[n]);
    target += normal_lpdf(y[n] | a, s);
  }
}
generated quantities {
  vector[N] log_lik;
  array[N] real y_rep = normal_rng(eta, s);
  array[N] int k_rep;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | eta[n], s);
    y_rep[n] = normal_rng(eta[n], s);
    k_rep[n] = poisson_rng(s) + binomial_rng(N, p);
  }
}
