// One build for many failure modes; `kind` selects one.
data {
  int kind;
}
transformed data {
  real shift = kind == 13 ? normal_rng(0, 1) : 0;
  if (kind == 10) {
    print("WARNING: x");
    print("method = a");
    print(1, " ", 2, " ", 3, " ", 4, " ", 5);
    print("Exception: mine");
    print("Iteration: 5 / 10 done");
    print("Error in step 3");
  }
}
parameters {
  real x;
}
model {
  if (kind == 1) target += negative_infinity();
  if (kind == 2) reject("never starts");
  if (kind == 3) print("x is ", x);
  if (kind == 4) target += log_mix(0.5, normal_lpdf(x | -10, 1), normal_lpdf(x | 10, 1));
  else if (kind == 5) x ~ normal(1e6, 0.01);
  else if (kind != 14) x ~ normal(shift, 1);
  if (kind == 7 && x > 50) reject("too far out");
  if (kind == 8) print(1, " ", 2, " ", 3, " ", 4, " ", 5, " ", 6);
  if (kind == 16) print(rep_vector(x, 3000));
  if (kind == 9) for (i in 1:5000000) target += 1e-30 * i;
}
generated quantities {
  int sign = x > 0;
  if (kind == 6 && x > 1) reject("x is above one");
  if (kind == 11) print(multi_normal_rng(rep_vector(0, 3), identity_matrix(2)));
  if (kind == 12) print([rep_vector(x, 6)', rep_vector(x, 2)']);
  if (kind == 15) print(quad_form_diag(identity_matrix(2), rep_vector(x, 3)));
}
