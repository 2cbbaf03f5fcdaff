# One model for each seed. Prints the seconds, smallest bulk ESS and divergences of each, as JSON.
# With repeats, seed 0 only loads what the others need.
suppressMessages(library(rstanarm))
given <- commandArgs(TRUE)  # the data's file, the formula, the family, the prior, the repeats
d <- read.csv(given[1])
fitter <- if (grepl("|", given[2], fixed = TRUE)) stan_glmer else stan_glm
repeats <- as.integer(given[5])
rows <- sapply(0:repeats, function(seed) {
  seconds <- system.time(fit <- suppressWarnings(
    fitter(as.formula(given[2]), data = d, family = eval(str2lang(given[3])),
           prior = eval(str2lang(given[4])), seed = seed, cores = 2,
           refresh = 0, iter = if (seed || !repeats) 2000 else 40)
  ))[["elapsed"]]
  smallest <- min(apply(as.array(fit), 3, posterior::ess_bulk))
  sprintf("[%f, %f, %d]", seconds, smallest, rstan::get_num_divergent(fit$stanfit))
})
cat("[", paste(rows, collapse = ", "), "]\n")
