//! Links the C calls with `std`, as `libdunnock.so` and `libdunnock.a`.

use dunnock_capi as _;
