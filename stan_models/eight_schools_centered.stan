// J true effects from one normal population, sampled directly. As sigma shrinks it
// pinches every theta towards mu, a funnel that the sampler cannot enter.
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
  vector[J] theta;
}
model {
  mu ~ normal(0, mu_sd);
  sigma ~ cauchy(0, sigma_scale);
  theta ~ normal(mu, sigma);
  y ~ normal(theta, s);
}
