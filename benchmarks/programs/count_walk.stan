// Non-centred, since one count says little about one step.
data {
  int rows;
  array[rows] int y;
}
parameters {
  real<lower=0> step;
  real start;
  vector[rows - 1] z;
}
transformed parameters {
  vector[rows] level = cumulative_sum(append_row(start, step * z));
}
model {
  step ~ normal(0, 0.5);
  start ~ normal(0, 3);
  z ~ std_normal();
  y ~ poisson_log(level);
}
