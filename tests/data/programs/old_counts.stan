# Two counts, in the syntax of the readings and older.
data { int<lower=0> Y[2]; }
parameters { real<lower=0> lambda; }
model {
  real rate;
  rate <- 1;
  lambda ~ gamma(3, rate);
  Y ~ poisson(lambda);
}
