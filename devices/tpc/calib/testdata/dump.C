// Prints a condition. ROOT knows the classes only from the file's own descriptions.
template <class T>
T& member(void* object, const char* className, const char* name)
{
  return *(T*)((char*)object + TClass::GetClass(className)->GetStreamerInfo()->GetOffset(name));
}

void dump(const char* path)
{
  TFile file(path);
  if (!strcmp(file.GetKey("ccdb_object")->GetClassName(), "vector<unsigned short>")) {
    for (auto value : *file.Get<std::vector<unsigned short>>("ccdb_object")) {
      printf("%d\n", value);
    }
    return;
  }
  const char *top = "o2::tpc::CalDet<float>", *array = "o2::tpc::CalArray<float>";
  void* gains = file.GetObjectChecked("ccdb_object", top);
  auto arrays = TClass::GetClass("vector<o2::tpc::CalArray<float> >")->GetCollectionProxy();
  TVirtualCollectionProxy::TPushPop use(arrays, &member<char>(gains, top, "mData"));
  for (unsigned i = 0; i < arrays->Size(); i++) {
    auto& values = member<std::vector<float>>(arrays->At(i), array, "mData");
    printf("%s %d %zu %.0f\n", member<std::string>(arrays->At(i), array, "mName").c_str(),
           member<int>(arrays->At(i), array, "mPadSubsetNumber"), values.size(), 1024 * std::accumulate(values.begin(), values.end(), 0.0));
  }
}
