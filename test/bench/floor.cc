// The floor: libcurl takes the bytes that podreg takes, over TLS, and drops them. It reads only the
// head of each page, for the next request, and the length of each frame, to count it.
// Usage: bench_floor URL CA_FILE TOKEN PODS
#include <curl/curl.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "protozero/pbf_reader.hpp"
#include "test/bench/tally.h"

namespace {

struct Drain {
  std::string head;
  size_t bytes = 0;
  size_t frame_left = 0;
  podreg::bench::Tally* tally = nullptr;
};

size_t OnPage(const char* data, size_t /*one*/, size_t size, void* context) {
  auto& drain = *static_cast<Drain*>(context);
  drain.head.append(data, std::min(size, 1024 - drain.head.size()));
  drain.bytes += size;
  return size;
}

size_t OnFrames(const char* data, size_t /*one*/, size_t size, void* context) {
  auto& drain = *static_cast<Drain*>(context);
  for (size_t at = 0; at < size;) {
    if (drain.head.size() < 4) {
      drain.frame_left = (drain.frame_left << 8U) | static_cast<unsigned char>(data[at]);
      drain.head += data[at++];
      continue;
    }
    const size_t taken = std::min(drain.frame_left, size - at);
    at += taken;
    drain.frame_left -= taken;
    if (drain.frame_left > 0) continue;
    drain.head.clear();
    drain.tally->Add();
  }
  return size;
}

// A field of the ListMeta at the head of a page.
std::string ListField(const std::string& head, uint32_t field) {
  const char* end = head.data() + head.size();
  protozero::pbf_reader unknown(head.data() + 4, head.size() - 4);
  unknown.next(2);
  const char* list = unknown.data().data();
  protozero::skip_varint(&list, end);
  protozero::pbf_reader items(list, static_cast<size_t>(end - list));
  items.next(1);
  protozero::pbf_reader meta = items.get_message();
  return meta.next(field) ? meta.get_string() : "";
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the benchmark sees it end
  if (argc != 5) return 2;
  const std::string pods =
      std::string(argv[1]) +
      "/api/v1/namespaces/default/pods?labelSelector=micro.mu%2Ftype%3Dservice";
  curl_slist* headers = curl_slist_append(nullptr, "Accept: application/vnd.kubernetes.protobuf");
  headers = curl_slist_append(headers, (std::string("Authorization: Bearer ") + argv[3]).c_str());
  Drain drain;
  CURL* easy = curl_easy_init();
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(easy, CURLOPT_CAINFO, argv[2]);
  curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &drain);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, OnPage);
  std::string token;
  std::string version;
  do {
    curl_easy_setopt(easy, CURLOPT_URL,
                     std::string(pods).append("&limit=500&continue=").append(token).c_str());
    if (curl_easy_perform(easy) != CURLE_OK) return 1;
    version = ListField(drain.head, 2);
    token = ListField(drain.head, 3);
    drain.head.clear();
  } while (!token.empty());
  (void)std::fprintf(stderr, "%zu\n", drain.bytes);

  podreg::bench::Tally tally(std::stol(argv[4]));
  drain.tally = &tally;
  curl_easy_setopt(easy, CURLOPT_URL, (pods + "&watch=true&resourceVersion=" + version).c_str());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, OnFrames);
  return curl_easy_perform(easy) == CURLE_OK ? 0 : 1;
}
