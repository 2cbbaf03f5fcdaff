data { int N; int J; array[N] int group; vector[N] x; array[N] int y; }
parameters { real a; real b; vector[J] z; real<lower=0> tau; }
transformed parameters { vector[J] u = tau * z; }
model {
  a ~ normal(0, 2);
  b ~ normal(0, 2);
  z ~ std_normal();
  tau ~ normal(0, 1);
  y ~ bernoulli_logit(a + u[group] + b * x);
}
