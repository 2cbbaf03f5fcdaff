data { int N; array[N] real x; array[N] real y; }
parameters { real top; real<lower=0> gap; real<lower=0, upper=1> rate; real<lower=0> sigma; }
model {
  top ~ normal(0, 10);
  gap ~ normal(0, 10);
  sigma ~ cauchy(0, 2);
  for (n in 1:N) y[n] ~ normal(top - gap * pow(rate, x[n]), sigma);
}
