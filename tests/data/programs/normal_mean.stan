// With a flat prior and unit noise, every predictive density has a closed form.
data {
  int N;
  vector[N] y;
}
parameters {
  real mu;
}
model {
  y ~ normal(mu, 1);
}
generated quantities {
  vector[N] log_lik;
  real y_new = normal_rng(mu, 1);
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1);
}
