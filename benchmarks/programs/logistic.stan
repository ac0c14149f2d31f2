data {
  int rows, columns;
  matrix[rows, columns] X;
  array[rows] int y;
}
parameters {
  real intercept;
  vector[columns] coef;
}
model {
  intercept ~ normal(0, 5);
  coef ~ normal(0, 5);
  y ~ bernoulli_logit_glm(X, intercept, coef);
}
