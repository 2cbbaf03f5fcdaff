# Writes designs.json, with R 4 and lme4: what model.matrix and lFormula make of each formula.
d <- read.csv("data.csv"); new <- read.csv("newdata.csv")
more <- function(d) {
  d$`my var` <- d$x / 10; d$a.b <- d$z; d$x.1 <- d$hours
  d$cased <- c(ash = "banana", elm = "Cherry", oak = "Éclair")[d$kind]
  d
}
d <- more(d); new <- more(new)
fixed <- c(
  "y ~ kind:x", "y ~ 0 + kind:flag", "y ~ 0 + x + kind + flag", "y ~ x:kind + kind*flag - 1",
  "y ~ z:x + x + z", "y ~ (x + z + kind)^2", "y ~ (x+z+flag)**3 - x:z", "y ~ kind/x", "y ~ x %in% kind",
  "y ~ -1 + flag", "y ~ 0 + x:kind + flag", "y ~ x:z + x:kind", "y ~ kind*flag*x", "y ~ x^2",
  "y ~ `my var`*a.b + log(`my var`) + x.1", "y ~ I(year^2) + I(-z^2) + I(2^-z) + I(x/2+ z*3 - 1e3)",
  "y ~ I(x>50) + I(kind=='oak') + I(!flag & z > 1 | x < 45)", "y ~ I(year %in% c(2012, 2014))",
  "y ~ scale(x) + scale(z,scale=F) + scale(hours, FALSE) + scale(gappy)", "y ~ factor(year)*flag",
  "y ~ poly(x,3) + poly(z, 2, raw=TRUE):flag", "y ~ I(100000*x) + I(.0001*z) + I(0.50*hours)",
  "y ~ log(x, 2) + log10(hours) + sqrt(z) + exp(-z) + abs(z - 1) + sin(2*pi*x/7)", "y ~ cased",
  "y ~ relevel(factor(kind), ref = 'oak')", "y ~ factor(kind, levels = c('oak', 'elm', 'ash'))",
  "y ~ ifelse(x > 50, 'high', 'low') + ifelse(flag, x, 0) + pmax(z - 1, 0) + as.numeric(flag)",
  "y ~ . - site - won - count - cased - a.b - x.1 - `my var`"
)
summed <- function(m) unname(colSums(m * seq_len(nrow(m))))
new$site <- "s14"; new$won <- "no"; new$count <- 1
rows <- lapply(fixed, function(f) {
  frame <- model.frame(as.formula(f), d); m <- model.matrix(terms(frame), frame)
  right <- delete.response(terms(frame))
  later <- model.frame(right, new, xlev = .getXlevels(right, frame))
  list(formula = f, names = I(colnames(m)), sums = I(summed(m)), new = I(summed(model.matrix(right, later))))
})
grouped <- c(
  "y ~ (z || site)", "y ~ (1 | kind/site)", "y ~ (1 | year) + (1 | site) + (0 + z | year)",
  "y ~ (kind || site)", "y ~ (0 + kind | site)", "y ~ (1 | kind:flag)", "y ~ (1 | kind/flag/year)",
  "y ~ (1 | year) + (z + x || site)", "y ~ (1 | site) + x + (z - 1 | year)", "y ~ (z*flag | cased)"
)
control <- lme4::lmerControl(check.nobs.vs.nRE = "ignore")
terms <- lapply(grouped, function(f) {
  found <- lme4::lFormula(as.formula(f), d, control = control)$reTrms
  list(formula = f, groups = I(names(found$cnms)), effects = lapply(unname(found$cnms), I),
       last = I(unname(sapply(names(found$cnms), function(g) tail(levels(found$flist[[g]]), 1)))))
})
text <- function(x) paste(sapply(x, jsonlite::toJSON, auto_unbox = TRUE, digits = 12), collapse = ",\n")
writeLines(sprintf('{"fixed": [\n%s\n], "grouped": [\n%s\n]}', text(rows), text(terms)), "designs.json")
