// Parameters of every awkward kind. With N = 0, all are empty.
data {
  int<lower=0> N, C;
}
transformed data {
  int twice = 2 * C;
}
parameters {
  array[N] tuple(real, real) pair;
  array[N, 2] tuple(vector<lower=0>[2], array[2] tuple(real, real)) deep;
  complex_vector[N] z;
  matrix[N, C] m;
  array[N] simplex[3] shares;
  vector[N] imag;
}
model {
  for (n in 1:N) {
    pair[n].1 ~ normal(n, 1);
    pair[n].2 ~ normal(10 * n, 1);
    m[n] ~ normal(-n, 1);
    shares[n] ~ dirichlet([2, 3, 4]');
    [get_real(z[n]), get_imag(z[n])] ~ normal([1, -n], 1);
    imag[n] ~ std_normal();
    for (i in 1:2) {
      deep[n, i].1 ~ gamma(3 + i, n);
      for (j in 1:2) {
        deep[n, i].2[j].1 ~ normal(i + 2 * j, 1);
        deep[n, i].2[j].2 ~ normal(-j, 1);
      }
    }
  }
}
generated quantities {
  array[N + 1] matrix[twice, 0] none;
  vector[choose(N, 1)] sized_by_stan = imag;
  tuple(real, int) both = (sum(imag), N);
}
