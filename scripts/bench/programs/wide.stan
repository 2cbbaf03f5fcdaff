data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> sigma; }
model {
  sigma ~ exponential(1);
  y ~ normal(a + b * x, sigma);
}
generated quantities {
  vector[N] log_lik;
  array[N] real y_rep = normal_rng(a + b * x, sigma);
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | a + b * x[n], sigma);
}
