// n measurements with known noise sigma, with a Normal(mean, sd) prior on their centre.
data {
  int<lower=0> n;
  vector[n] Y;
  real<lower=0> sigma;
  real mean;
  real<lower=0> sd;
}
parameters {
  real mu;
}
model {
  mu ~ normal(mean, sd);
  Y ~ normal(mu, sigma);
}
