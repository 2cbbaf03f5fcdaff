// The posterior of eight_schools_centered, sampled through standardised effects eta,
// whose prior does not depend on mu or sigma.
data {
  int<lower=0> J;
  vector[J] y;                // each group's estimate
  vector<lower=0>[J] s;       // and its standard error
  real<lower=0> mu_sd;        // prior: mu is Normal(0, mu_sd)
  real<lower=0> sigma_scale;  // prior: sigma is half-Cauchy(0, sigma_scale)
}
parameters {
  real mu;
  real<lower=0> sigma;
  vector[J] eta;
}
transformed parameters {
  vector[J] theta = mu + sigma * eta;
}
model {
  mu ~ normal(0, mu_sd);
  sigma ~ cauchy(0, sigma_scale);
  eta ~ normal(0, 1);
  y ~ normal(theta, s);
}
