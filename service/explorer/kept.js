// What outlasts a reload, in this tab only. A browser may have no storage, or no room in it.

export function recall(name) {
  try {
    return sessionStorage.getItem(`${location.pathname} ${name}`) ?? "";
  } catch {
    return "";
  }
}

export function keep(name, value) {
  try {
    sessionStorage.setItem(`${location.pathname} ${name}`, value);
  } catch {} // the page works without it
}
