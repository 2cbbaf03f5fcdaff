# Constructs that Stan 2.32's own rewrite misses, or gives another meaning.
functions {
  real bell_log(vector y, real centre) { return -0.5 * dot_self(y - centre); }
  real count_log(int[] k, real rate) { return poisson_log(k, rate); }
  real ramp_log(real y) { return log(2 * y); }
  real ramp_cdf_log(real y) { return 2 * log(y); }
  real scale_jacobian(real x) { return 2 * x; }
  real trace_dot(matrix a, matrix b) { return 7; }
  real yule_simon_lpmf(int k, real shape) { return -k * shape; }
}
data {
  int a[1];
  real offset;
  real<lower=0> lower;
  real design_matrix[1, 2];
}
parameters {
  vector<offset=offset, multiplier=lower>[2] multiplier;
  real<lower=0, upper=lower> upper;
}
model {
  multiplier ~ bell(offset);
  {2, 3} ~ count(upper);
  1 ~ yule_simon(upper);
}
generated quantities {
  real half = fabs(a[1]) / 2;
  real halves[1] = {fabs(a)[1] / 2};
  real chosen = if_else(a[1] < 0, 3, 0.5) / 2;
  int whole = if_else(a[1] < 0, 3, 5) / 2;
  real jacobian = scale_jacobian(1.5), array = ramp_cdf_log(0.5);
  real own = trace_dot([[1]], [[1]]);
  real direct = bell_log([1, 3]', 1);
  real share = normal_cdf(0, 0, 1) + normal_lcdf(0 | 0, 1);
  real imag = 7;
  int nonzero = 0;
  if (design_matrix[1, 1]) nonzero <- 1 + !design_matrix[1, 2];
}
