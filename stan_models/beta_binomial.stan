// Y successes in n trials, with a Beta(alpha, beta) prior on the chance of success.
data {
  int<lower=0> n;
  int<lower=0, upper=n> Y;
  real<lower=0> alpha;
  real<lower=0> beta;
}
parameters {
  real<lower=0, upper=1> pi;
}
model {
  pi ~ beta(alpha, beta);
  Y ~ binomial(n, pi);
}
