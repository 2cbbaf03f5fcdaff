data { int N; int K; array[N] row_vector[K] x; array[N] int y; }
parameters { vector[K] b; ordered[3] cut; }
model {
  b ~ normal(0, 2);
  cut ~ normal(0, 3);
  for (n in 1:N) y[n] ~ ordered_logistic(x[n] * b, cut);
}
