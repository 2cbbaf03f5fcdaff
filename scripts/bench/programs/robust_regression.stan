data { int N; int K; matrix[N, K] X; vector[N] y; }
parameters { real a; vector[K] b; real<lower=0> sigma; real<lower=1> nu; }
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  nu ~ gamma(2, 0.1);
  y ~ student_t(nu, a + X * b, sigma);
}
