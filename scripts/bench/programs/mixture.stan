data { int N; vector[N] y; }
parameters { ordered[2] mu; array[2] real<lower=0> sigma; real<lower=0, upper=1> w; }
model {
  mu ~ normal(0, 3);
  sigma ~ lognormal(0, 1);
  w ~ beta(5, 5);
  for (n in 1:N)
    target += log_mix(w, normal_lpdf(y[n] | mu[1], sigma[1]), normal_lpdf(y[n] | mu[2], sigma[2]));
}
