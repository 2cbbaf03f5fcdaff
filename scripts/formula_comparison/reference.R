# Usage: Rscript reference.R INPUT.json OUTPUT.json
# Writes what model.frame, model.matrix and lme4 make of each case, and sorts the input's strings.
paths <- commandArgs(trailingOnly = TRUE)
input <- jsonlite::read_json(paths[1])
icuSetCollate(locale = "en_US")
stopifnot(l10n_info()$`UTF-8`, identical(sort(c("B", "+", "a", "-")), c("-", "+", "a", "B")))

read_frame <- function(frame) {
  read_column <- function(cells) unlist(lapply(cells, function(cell) if (is.null(cell)) NA else cell))
  data <- data.frame(lapply(frame$columns, read_column), check.names = FALSE)
  data$f <- factor(data$f, unlist(frame$categories))
  data
}

compute_checksums <- function(values) {
  values <- as.matrix(values)
  I(unname(colSums(values * (2 + sin(seq_len(nrow(values)))))))
}

has_group_term <- function(formula, data) {
  variables <- as.list(attr(terms(formula, data = data), "variables"))[-1]
  any(sapply(variables, function(variable) is.call(variable) && deparse(variable[[1]]) %in% c("|", "||")))
}

# The variables that a formula names only to subtract them.
list_subtracted_variables <- function(formula, data) {
  format_variables <- function(terms) sapply(as.list(attr(terms, "variables"))[-1], deparse1)
  is_mixed <- has_group_term(formula, data)
  fixed <- terms(if (is_mixed) reformulas::nobars(formula) else formula, data = data)
  variables <- format_variables(fixed)
  used <- variables[c(1, attr(fixed, "offset"))]
  if (length(attr(fixed, "factors"))) used <- c(used, variables[rowSums(attr(fixed, "factors")) > 0])
  for (group in if (is_mixed) reformulas::findbars(formula)) {
    used <- c(used, format_variables(terms(as.formula(call("~", reformulas::subbars(group))))))
  }
  setdiff(variables, used)
}

describe_groups <- function(terms) {
  lapply(seq_along(terms$cnms), function(index) {
    name <- names(terms$cnms)[index]
    list(
      name = name, effects = I(terms$cnms[[index]]), levels = I(levels(terms$flist[[name]])),
      checksum = compute_checksums(compute_checksums(t(as.matrix(terms$Ztlist[[index]]))))
    )
  })
}

control <- lme4::glmerControl(
  check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore", check.rankX = "ignore",
  check.scaleX = "ignore"
)

describe_case <- function(case, data) {
  formula <- as.formula(case$formula)
  if (!is.null(case$update)) {
    formula <- update(formula(terms(formula, data = data)), as.formula(case$update))
  }
  subtracted <- list_subtracted_variables(formula, data)
  has_extra_rows <- FALSE
  omit_rows <- function(frame) {
    is_complete <- complete.cases(frame[!names(frame) %in% subtracted])
    has_extra_rows <<- any(is_complete != complete.cases(frame))
    if (has_extra_rows) frame[is_complete, , drop = FALSE] else na.omit(frame)
  }
  groups <- list()
  if (!has_group_term(formula, data)) {
    frame <- model.frame(formula, data, drop.unused.levels = TRUE, na.action = omit_rows)
    X <- model.matrix(terms(frame), frame)
  } else {
    parts <- do.call(lme4::glFormula, list(formula, data, control = control, na.action = omit_rows))
    frame <- parts$fr
    X <- parts$X
    groups <- describe_groups(parts$reTrms)
  }
  stopifnot(nrow(X) > 0, all(is.finite(X)))  # as glm.fit requires
  response <- model.response(frame)
  if (is.character(response)) response <- factor(response)
  if (is.factor(response)) response <- as.integer(response)
  offset <- model.offset(frame)
  decomposition <- qr(X)
  list(
    dropped_rows = I(setdiff(seq_len(nrow(data)), as.integer(rownames(frame)))),
    names = I(as.character(colnames(X))), checksums = compute_checksums(X),
    response = compute_checksums(unclass(response)),
    offset = compute_checksums(if (is.null(offset)) 0 else offset), groups = groups,
    aliased = I(decomposition$pivot[seq_len(ncol(X)) > decomposition$rank]),
    has_extra_rows = has_extra_rows
  )
}

frames <- lapply(input$frames, read_frame)
results <- lapply(input$cases, function(case) {
  tryCatch(
    suppressWarnings(describe_case(case, frames[[case$frame + 1]])),
    error = function(error) list(error = conditionMessage(error))
  )
})
output <- list(
  versions = paste0(R.version.string, ", lme4 ", packageVersion("lme4")),
  results = results, sorted_strings = I(sort(unlist(input$strings)))
)
jsonlite::write_json(output, paths[2], auto_unbox = TRUE, digits = I(10))
