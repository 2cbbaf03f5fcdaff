// n counts that share one mean, with a Gamma(shape, rate) prior on it.
data {
  int<lower=0> n;
  array[n] int<lower=0> Y;
  real<lower=0> shape;
  real<lower=0> rate;
}
parameters {
  real<lower=0> lambda;
}
model {
  lambda ~ gamma(shape, rate);
  if (n > 0) {  // stanli cannot take an empty array of counts
    Y ~ poisson(lambda);
  }
}
