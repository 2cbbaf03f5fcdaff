// The variables of data/shapes.json.
parameters {
  real lambda;
  vector[3] v;
  matrix[2, 3] m;
  array[2] vector[4] av;
  vector[1] one;
}
transformed parameters {
  real tp = 2 * lambda;
}
model {
  lambda ~ std_normal();
  v ~ std_normal();
  to_vector(m) ~ std_normal();
  for (row in av) row ~ std_normal();
  one ~ std_normal();
}
generated quantities {
  array[2, 3] int code = {{11, 12, 13}, {21, 22, 23}};
  vector[2] log_lik = -square(v[1:2]);
}
