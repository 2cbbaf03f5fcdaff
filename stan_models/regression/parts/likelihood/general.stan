// The weighted likelihood of any family and link. The other files here are fast paths for it.

// Returns log(erfc(x)) for x >= 25, where erfc(x) may underflow and this asymptotic series has an
// error below 1e-12. std_normal_lcdf would serve the probit link for every x, but its gradient is
// approximate, and that error grows with the number of trials.
real compute_tail_log_erfc(real x) {
  real u = 0.5 / square(x);
  return -square(x) - log(sqrt(pi()) * x) + log1p(-u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u))));
}

// The log probability of each outcome y, which is 0 or 1, up to a constant. The forms are accurate
// in both tails.
vector compute_binary_log_densities(data int link, data vector y, vector eta) {
  int N = size(y);
  vector[N] log_densities;
  if (link == LINK_LOGIT()) {
    for (n in 1:N) log_densities[n] = -log1p_exp((1 - 2 * y[n]) * eta[n]);
  } else if (link == LINK_PROBIT()) {
    vector[N] x;
    for (n in 1:N) x[n] = sqrt(0.5) * (1 - 2 * y[n]) * eta[n];
    if (max(x) < 25) {  // stanli runs a loop without a branch twice as fast
      for (n in 1:N) log_densities[n] = log(erfc(x[n]));
    } else {
      for (n in 1:N) log_densities[n] = x[n] < 25 ? log(erfc(x[n])) : compute_tail_log_erfc(x[n]);
    }
  } else if (link == LINK_CLOGLOG()) {
    for (n in 1:N) {
      if (y[n] == 0) {
        log_densities[n] = -exp(eta[n]);
      } else {  // beyond -40 and 40, this is eta and 0 to rounding error
        log_densities[n] = eta[n] < -40 ? eta[n] : log1m_exp(-exp(fmin(eta[n], 40)));
      }
    }
  } else if (link == LINK_CAUCHIT()) {
    for (n in 1:N) log_densities[n] = log(atan2(1.0, (1 - 2 * y[n]) * eta[n]));
  } else {
    reject("compute_binary_log_densities does not support the link code ", link);
  }
  return log_densities;
}

// The log density of each count y, without the terms that depend only on y. A binomial row is one
// trial.
vector compute_log_densities(data int family, data int link, data vector y, vector eta, real aux) {
  if (family == FAMILY_BINOMIAL()) return compute_binary_log_densities(link, y, eta);
  int N = size(y);
  vector[N] log_densities;
  if (family == FAMILY_POISSON() && link == LINK_LOG()) {
    for (n in 1:N) {
      if (y[n] == 0) {
        log_densities[n] = -exp(eta[n]);
      } else {
        real log_ratio = eta[n] - log(y[n]);  // relative to mu = y, so that no large terms cancel
        log_densities[n] = y[n] * (log_ratio - expm1(log_ratio));
      }
    }
  } else if (family == FAMILY_NEG_BINOMIAL_2() && link == LINK_LOG()) {
    for (n in 1:N) {
      real log_odds = eta[n] - log(aux);
      log_densities[n] = -y[n] * log1p_exp(-log_odds) - aux * log1p_exp(log_odds)
                         - lbeta(y[n] + 1, aux) - log(y[n] + aux);
    }
  } else {
    reject("compute_log_densities does not support family = ", family, ", link = ", link);
  }
  return log_densities;
}

// Row n counts weight[n] times, and observation_count is the sum of the weights.
real compute_general_log_likelihood(data int family, data int link, data real observation_count,
                                    data vector y, data vector weight,
                                    data vector reference_log_density, vector eta, real aux) {
  int N = size(y);
  vector[N] terms;
  if (family == FAMILY_GAUSSIAN() && (link == LINK_IDENTITY() || link == LINK_LOG())) {
    int is_log = link == LINK_LOG();
    for (n in 1:N) terms[n] = square(y[n] - (is_log ? exp(eta[n]) : eta[n]));
    return -0.5 * compute_weighted_sum(weight, terms) / square(aux) - observation_count * log(aux);
  }
  if (family == FAMILY_GAMMA() && link == LINK_LOG()) {
    for (n in 1:N) {
      real log_ratio = log(y[n]) - eta[n];  // relative to mu = y, so that no large terms cancel
      terms[n] = log_ratio - expm1(log_ratio);
    }
    return aux * compute_weighted_sum(weight, terms)
           + observation_count * (aux * (log(aux) - 1) - lgamma(aux));
  }
  terms = compute_log_densities(family, link, y, eta, aux);
  if (family != FAMILY_BINOMIAL() || sum(weight) >= 1e6) {
    // Subtracting each row's log density at the mode, a constant, keeps the running sum small, and
    // so also the rounding error when counts are large.
    for (n in 1:N) terms[n] -= reference_log_density[n];
  }
  return compute_weighted_sum(weight, terms);
}
