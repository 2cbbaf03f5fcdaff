a <-
structure(1:12, dim = c(2L, 3L, 2L))
b <-
c(TRUE, FALSE)
big <-
100000
df <-
structure(list(x = 1:2), class = "data.frame", row.names = c(NA, 
-2L))
e <-
structure(numeric(0), dim = c(3L, 0L))
f <-
function (x) 
{
    m <- 3
    x
}
m <-
structure(c(1.5, 2, 3, 4, 5, 9.9999999999999995e-08), dim = 2:3, dimnames = list(
    c("a,b", "#c"), NULL))
n <-
c(class = 1, `x)` = 2)
r <-
-2:1
s <-
structure(c(1.5, 2), tsp = c(2000, 2001, 1), class = "ts")
t <-
structure(2:1, dim = 2L, dimnames = structure(list(c("1", "2"
)), names = ""), class = "table")
z <-
c(1+2i, 3-4i)
m <-
structure(c(0x1.8p+0, 0x1p+1, 0x1.8p+1, 0x1p+2, 0x1.4p+2, 0x1.ad7f29abcaf48p-24
), dim = 2:3, dimnames = list(c("a,b", "#c"), NULL))
z <-
c(0x1p+0 + 0x1p+1i, 0x1.8p+1 + -0x1p+2i)

