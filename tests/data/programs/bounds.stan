// Every draw of x rounds onto its bound, since doubles near 1e17 are 16 apart.
parameters {
  real<lower=1e17> x;
}
model {
  if (x > 1e17) target += negative_infinity();
}
