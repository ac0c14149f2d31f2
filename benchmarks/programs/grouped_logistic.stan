// Centred, since the data say more about each effect than its prior does.
data {
  int rows;
  array[rows] int group, y;
  vector[rows] x;
}
transformed data {
  matrix[rows, 1] X = to_matrix(x);
}
parameters {
  real mu, slope;
  real<lower=0> tau;
  vector[max(group)] effect;
}
model {
  [mu, slope] ~ normal(0, 5);
  tau ~ normal(0, 2);
  effect ~ normal(mu, tau);
  y ~ bernoulli_logit_glm(X, effect[group], [slope]');
}
