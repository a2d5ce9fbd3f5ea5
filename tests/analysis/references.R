# Prints the reference values of test_references.py. It is run by hand, with IVMF_DATA set.
# The simulated tables come from a generator that Python repeats exactly.
suppressMessages({library(survival); library(lmerTest); library(limma)})
options(digits = 7, width = 200)

nada <- function(file, outcome, terms) {
  table <- read.csv(file.path(Sys.getenv("IVMF_DATA"), "nada", file), na.strings = "")
  table$measured <- !grepl("<", table[[outcome]])
  table$value <- as.numeric(sub("<", "", table[[outcome]]))
  formula <- as.formula(paste("Surv(value, measured, type = 'left') ~", terms))
  fit <- survreg(formula, table, dist = "lognormal")
  cat(file, outcome, "\n")
  print(summary(fit)$table[seq_along(coef(fit))[-1], 1:2, drop = FALSE])
}
nada("TCE.csv", "TCEConc", "Density")
nada("TCEReg.csv", "TCEConc", "PopDensity + PctIndLU + Depth")
nada("CuZn.csv", "Cu", "Zone")
nada("CuZn.csv", "Zn", "Zone")
nada("Recon.csv", "AtraConc", "Area + Applic + PctCorn + SoilGp + Temp + Precip + Dyplant + Pctl")

uniforms <- function(count, state) {  # Park and Miller's generator
  sapply(seq_len(count), function(k) (state <<- (16807 * state) %% 2147483647) / 2147483647)
}

well <- rep(1:9, c(2, 7, 3, 1, 9, 4, 6, 2, 5))
z <- qnorm(uniforms(87, 12345))
visits <- data.frame(well = well, site = well %% 2, x = z[1:39])
visits$y <- z[40:78] + 1.2 * z[79:87][well] + visits$site + 0.4 * visits$x
print(summary(lmer(y ~ site + x + (1 | well), visits))$coefficients)

u <- matrix(uniforms(3000, 54321), 300, byrow = TRUE)
level <- 20 + 2 * qnorm(u[, 1])
sigma <- exp((20 - level) / 6) * sqrt(5 / qchisq(u[, 2], 5))
group <- rep(0:1, 4)
y <- level + sigma * qnorm(u[, 3:10]) + outer(1:300 <= 30, group)
y[seq(7, 300, 7), 1] <- NA
fit <- eBayes(lmFit(y, cbind(1, group)), trend = TRUE)
print(fit$df.prior)
print(cbind(fit$t[, 2], fit$p.value[, 2])[c(1, 2, 7, 14, 30, 100, 203, 300), ])
