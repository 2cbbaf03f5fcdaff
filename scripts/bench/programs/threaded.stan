functions {
  real part(array[] int y, int first, int last, matrix X, vector b) {
    real total = 0;
    for (n in first:last) total += neg_binomial_2_log_lpmf(y[n - first + 1] | X[n] * b, 3);
    return total;
  }
}
data { int N; int K; matrix[N, K] X; array[N] int y; }
parameters { vector[K] b; }
model { b ~ std_normal(); target += reduce_sum(part, y, 1, X, b); }
