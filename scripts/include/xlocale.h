/* Stands in for a header that glibc dropped; see scripts/cargo. */
#include <locale.h>
