data { int N; int K; matrix[N, K] X; vector[N] exposure; array[N] int y; }
parameters { real a; vector[K] b; real<lower=0> phi; }
model {
  b ~ double_exponential(0, 1);
  phi ~ exponential(0.1);
  y ~ neg_binomial_2(exposure .* exp(a + X * b), phi);
}
